"""The HTML report of an evaluation.

data.py collects what the report needs while the rows are read, and works in the base install.
page.py turns that into a page. It needs the train extra's plotting packages, but not torch.
"""
