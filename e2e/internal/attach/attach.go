// Package attach carries parts of a suite's Plimsoll report inside Ginkgo's own.
package attach

import (
	"bytes"
	"encoding/json"

	"github.com/plimsoll/plimsoll/reports"
	"github.com/plimsoll/plimsoll/reports/store"
)

// Name is the name of Plimsoll's report entries.
const Name = "Plimsoll"

// entry crosses processes as JSON under `ginkgo -p`.
type entry struct {
	Report json.RawMessage `json:"report"`
	text   string
}

func (e entry) String() string { return e.text }

// Part adds a part to the running spec's report, to be shown as text. Unless t is GinkgoT(), it does nothing.
func Part(t any, part *reports.Report, text string) {
	ginkgo, ok := t.(interface {
		AddReportEntryVisibilityFailureOrVerbose(name string, args ...any)
	})
	var encoded bytes.Buffer
	if ok && store.Encode(&encoded, part) == nil {
		ginkgo.AddReportEntryVisibilityFailureOrVerbose(Name, entry{Report: encoded.Bytes(), text: text})
	}
}
