package cl2

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"time"

	"github.com/prometheus/client_golang/api"
	promv1 "github.com/prometheus/client_golang/api/prometheus/v1"
	"github.com/prometheus/common/model"

	"github.com/plimsoll/plimsoll/internal/errs"
	"github.com/plimsoll/plimsoll/internal/promql"
)

const (
	queryTimeout   = 2 * time.Minute
	maxAnswerBytes = 32 << 20
)

// askPrometheus evaluates a query at a time. The zero time stands for the server's present.
func askPrometheus(ctx context.Context, server, query string, at time.Time) (_ model.Vector, warnings []string, _ error) {
	client, err := api.NewClient(api.Config{Address: server, RoundTripper: boundedTransport{}})
	if err != nil {
		return nil, nil, errors.New("the Prometheus URL cannot be parsed")
	}
	ctx, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	value, warnings, err := promv1.NewAPI(client).Query(ctx, promql.AnySpelling(query), at)
	if err != nil {
		return nil, nil, explainQueryError(err)
	}
	switch result := value.(type) {
	case model.Vector:
		return slices.DeleteFunc(result, func(s *model.Sample) bool { return s == nil || s.Histogram != nil }), warnings, nil
	case *model.Scalar:
		return model.Vector{{Value: result.Value}}, warnings, nil
	default:
		return nil, nil, fmt.Errorf("the result is a %s, not an instant vector or a scalar", value.Type())
	}
}

func explainQueryError(err error) error {
	if failure, ok := errs.As[*url.Error](err); ok {
		return failure.Err // without the URL, which may hold credentials
	}
	if _, tooLarge := errs.As[*http.MaxBytesError](err); tooLarge {
		return fmt.Errorf("the answer is over %d MiB", maxAnswerBytes>>20)
	}
	failure, ok := errs.As[*promv1.Error](err)
	if !ok {
		return err
	}
	if failure.Type == promv1.ErrBadResponse {
		return errors.New("the answer is not Prometheus' JSON")
	}
	// The library leaves the body of a 5xx undecoded, and that is where Prometheus says that a query timed out.
	var body struct{ Error string }
	if json.Unmarshal([]byte(failure.Detail), &body) == nil && body.Error != "" {
		return fmt.Errorf("%s: %s", failure.Msg, body.Error)
	}
	return err
}

// boundedTransport bounds the size of an answer, and leaves no idle connection behind.
type boundedTransport struct{}

func (boundedTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	request = request.Clone(request.Context())
	request.Close = true
	response, err := http.DefaultTransport.RoundTrip(request)
	if err == nil {
		response.Body = http.MaxBytesReader(nil, response.Body, maxAnswerBytes)
	}
	return response, err
}
