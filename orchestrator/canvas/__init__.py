"""The browser front end. Python renders every part of the page; a small script swaps in the parts that change."""
