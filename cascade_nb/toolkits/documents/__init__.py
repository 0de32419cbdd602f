"""Reading and searching a folder of documents."""
