"""Finding jobs: from the text in the search box to the matching rows."""
