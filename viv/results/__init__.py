"""What a user gets for a table: the result, its summary and its page."""
