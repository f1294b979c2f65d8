// Package exposition reads pages of metrics, in each format that Prometheus reads.
package exposition

import (
	"github.com/prometheus/prometheus/model/labels"
	"github.com/prometheus/prometheus/model/textparse"
)

// NewTextParser returns Prometheus' parser of the text format.
// Its constructor gained a parameter in v0.305, and a module that imports Plimsoll may select either version.
func NewTextParser(page []byte) textparse.Parser {
	var constructor any = textparse.NewPromParser
	if before305, ok := constructor.(func([]byte, *labels.SymbolTable) textparse.Parser); ok {
		return before305(page, labels.NewSymbolTable())
	}
	return constructor.(func([]byte, *labels.SymbolTable, bool) textparse.Parser)(page, labels.NewSymbolTable(), false)
}
