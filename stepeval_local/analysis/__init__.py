"""Reports, comparisons and labels as numbers. The package `render` puts them into words."""
