// Package wording spells the parts that messages have in common.
package wording

import (
	"fmt"
	"strings"
)

// Some joins the first most items with the separator, and counts the rest: "a, b, and 4 more".
func Some(items []string, most int, separator string) string {
	if len(items) <= most {
		return strings.Join(items, separator)
	}
	return fmt.Sprintf("%s%sand %d more", strings.Join(items[:most], separator), separator, len(items)-most)
}
