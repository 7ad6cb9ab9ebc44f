"""Each SVM as a loss, and what it does when its problem gives trouble."""
