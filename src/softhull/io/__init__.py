"""Files: models, LIBSVM's formats and tables. Internal."""
