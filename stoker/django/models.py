"""Empty, since Stoker migrates its own tables. Django sends its signals only to apps with one."""
