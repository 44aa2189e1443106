"""From files of points or meshes to what the models take. In reading order:

shape.py       points or triangles, in an order that does not depend on the file's
resampling.py  any shape becomes so many evenly spread points in the unit sphere
reading.py     from files to those points
formats.py     PLY, OFF, OBJ and NPY, with columns.py for XYZ
copies.py      the files that hold one shape
opening.py     class folders, and what shows that they hold clouds
"""
