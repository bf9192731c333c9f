"""What the pages, the API and authentication share. Nothing here imports any of them."""
