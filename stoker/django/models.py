"""Empty, since Stoker migrates its own tables. Django sends post_migrate only to apps with one."""
