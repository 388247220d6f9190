"""Read users' data into texts and labels, and write results back out. Nothing here needs torch.

sources    which files, or which object in memory
formats/   parse a file into a table of cells; `memory` does the same for frames and lists
schema/    choose the text and label columns, and parse the labels
reader     runs those steps, and gives `Examples` and a `Reading` that accounts for every row
split      hold out validation rows
writers/   write predictions in each format
"""
