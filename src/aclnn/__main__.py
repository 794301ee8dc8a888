"""`python -m aclnn` is the `aclnn` command."""

from aclnn.cli.main import main

if __name__ == "__main__":
    main()
