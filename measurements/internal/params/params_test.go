package params_test

import (
	"errors"
	"math"
	"testing"
	"time"

	"k8s.io/utils/ptr"

	"github.com/plimsoll/plimsoll/measurements/internal/params"
)

type selector struct {
	Namespace string   `json:"namespace" gather:"fixed"`
	Clusters  []string `json:"clusters"  gather:"fixed"`
}

type config struct {
	selector
	Timeout time.Duration `json:"timeout" min:"0"`
	Count   *int          `json:"count"   min:"0"`
	Ratio   float64       `json:"ratio"   min:"0"`
	Offset  int           `json:"offset"`
}

func TestValidateNamesEachNegativeParam(t *testing.T) {
	t.Parallel()
	if err := params.Validate(config{Offset: -1}); err != nil {
		t.Errorf("a config with nothing below its minimum gave %v", err)
	}
	err := params.Validate(config{Timeout: -time.Second, Count: ptr.To(-2), Ratio: math.NaN()})
	want := "timeout is -1s, but cannot be negative\ncount is -2, but cannot be negative\nratio is NaN, but cannot be negative"
	if err == nil || err.Error() != want {
		t.Errorf("got %v, want %s", err, want)
	}
}

func TestAdjusterRefusesOnlyFixedParams(t *testing.T) {
	t.Parallel()
	var adjuster params.Adjuster[config]
	start := config{selector: selector{Namespace: "shop"}}

	next := config{selector: selector{Namespace: "shop", Clusters: []string{}}, Timeout: time.Minute}
	if got, err := adjuster.Adjust(start, next); err != nil || got.Timeout != time.Minute {
		t.Errorf("another timeout gave %+v, %v", got, err)
	}
	for _, other := range []selector{{}, {Namespace: "shop", Clusters: []string{"edge"}}} {
		if _, err := adjuster.Adjust(start, config{selector: other}); !errors.Is(err, params.ErrFixed) {
			t.Errorf("%+v gave %v", other, err)
		}
	}
}
