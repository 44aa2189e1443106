"""Finding photos that look alike. In reading order:

embed.py       `vit.embed`: a model turns each image into one vector
recall.py      the vectors of files that were seen before, without decoding them again
embeddings.py  the vectors with their images' names, and the .npz that holds them
nearest.py     the nearest vectors by cosine
similar.py     `vit.similar`
sides.py       the images among its query and its gallery become embeddings
picture.py     its contact sheet

A search of one .npz in another needs only NumPy, so similar.py imports PyTorch only for images.
"""
