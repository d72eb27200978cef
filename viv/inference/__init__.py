"""From a user's table to an effect, an interval and a verdict."""
