"""The methods that minimise a `Loss`, in the dual, over weights, or within a span."""
