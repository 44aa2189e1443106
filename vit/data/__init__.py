"""Reading images and data sets.

Images:

images.py       a file becomes upright 8-bit RGB, with colours.py and sixteen_bits.py
finding.py      which files in a folder are images
medium.py       what a task says if its files are no images
decoding.py     many at once, on a few threads
inputs.py       what `vit predict` and `vit embed` are given becomes images
result_folder.py  where `vit predict` puts the pictures that it makes of them

A data set:

dataset.py      labelled images in splits, with names.py and joining.py
layout.py       which folders are splits, and which are classes
class_folders.py  the files in those, each with its class
tables/         the same from a spreadsheet
annotations/    objects that were marked in images, as annotation tools save them
strata.py       the kinds of annotated image that validation gets a share of
glance.py       which task the labels call for
survey.py       how large the images are, and whether they are grey
grey_range.py   black and white in a set of 16-bit files
examples.py     the tensors that the training loop reads
augment.py      random changes to a batch

Keeping scores honest:

held_out.py     what may be scored
groups.py       rows that stay together
copies.py       the files that show one picture, with views.py and differences.py
looks.py        knowing a learned picture when its file is not at hand
"""
