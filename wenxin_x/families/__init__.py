"""One module or package for each kind of task. `base` says what general code may ask of one."""
