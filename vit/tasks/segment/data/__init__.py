"""Images with their masks, from folders as people save them."""
