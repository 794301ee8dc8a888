"""Names the calls that would misbehave on a card. Importing `observer` sets it to work."""
