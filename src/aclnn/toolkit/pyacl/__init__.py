"""pyACL's runtime part, on a toolkit's C libraries. Results come back as a tuple, with the status last.

A toolkit gets a copy of this folder as the package `acl`, so it needs the standard library alone.
"""
