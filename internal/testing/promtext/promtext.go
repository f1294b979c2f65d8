// Package promtext reads Prometheus' text format, for tests of the pages that Plimsoll and its example serve.
package promtext

import (
	"errors"
	"io"

	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
)

// Decode reads all of a page. Only this way into the library is the same in all its versions.
func Decode(text io.Reader) (map[string]*dto.MetricFamily, error) {
	decoder := expfmt.NewDecoder(text, expfmt.NewFormat(expfmt.TypeTextPlain).WithEscapingScheme(model.NoEscaping))
	families := map[string]*dto.MetricFamily{}
	for {
		family := &dto.MetricFamily{}
		if err := decoder.Decode(family); errors.Is(err, io.EOF) {
			return families, nil
		} else if err != nil {
			return nil, err
		}
		families[family.GetName()] = family
	}
}
