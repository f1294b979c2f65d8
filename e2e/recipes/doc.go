// Package recipes has only tests. They run the manual's recipes, and the step react that those rest on, on real clusters.
package recipes
