"""From a user's file or DataFrame to one prepared problem."""
