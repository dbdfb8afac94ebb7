"""Work on pixels: fitting, motion, drawing, picture files."""
