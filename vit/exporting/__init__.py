"""`vit.export`: a model in another library's format. Start reading at export.py."""
