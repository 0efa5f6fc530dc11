"""One module or package for each kind of model. `base` says what general code may ask of one."""
