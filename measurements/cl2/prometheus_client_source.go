package cl2

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/common/model"

	"github.com/plimsoll/plimsoll/internal/errs"
	"github.com/plimsoll/plimsoll/internal/promql"
)

// Prometheus' own client is not used, as the signature of its Query differs between the versions that a user's module may have.

const (
	queryTimeout   = 2 * time.Minute
	maxAnswerBytes = 32 << 20
)

var errNotPrometheus = errors.New("the answer is not Prometheus' JSON")

// queryReply is the body of Prometheus' reply to an instant query.
type queryReply struct {
	Status, Error string
	Warnings      []string
	Data          struct {
		ResultType model.ValueType
		Result     json.RawMessage
	}
}

// askPrometheus evaluates a query at a time. The zero time stands for the server's present.
func askPrometheus(ctx context.Context, server, query string, at time.Time) (_ model.Vector, warnings []string, _ error) {
	ctx, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	form := url.Values{"query": {promql.AnySpelling(query)}}
	if !at.IsZero() {
		form.Set("time", model.TimeFromUnixNano(at.UnixNano()).String())
	}
	response, err := sendQuery(ctx, server, form)
	if failure, ok := errs.As[*url.Error](err); ok {
		err = failure.Err // without the URL, which may hold credentials
	}
	if err != nil {
		return nil, nil, err
	}
	defer response.Body.Close()
	reply, err := readReply(response)
	if err != nil {
		return nil, nil, err
	}
	samples, err := reply.samples()
	return samples, reply.Warnings, err
}

// sendQuery posts the form, since a query can be too long for a URL. Some proxies allow only GET.
func sendQuery(ctx context.Context, server string, form url.Values) (*http.Response, error) {
	address, err := url.JoinPath(server, "api/v1/query")
	if err != nil {
		return nil, errors.New("the Prometheus URL cannot be parsed")
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, address, strings.NewReader(form.Encode()))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	request.Close = true // no idle connection outlives the measurement
	response, err := http.DefaultClient.Do(request)
	if err != nil || response.StatusCode != http.StatusMethodNotAllowed && response.StatusCode != http.StatusNotImplemented {
		return response, err
	}
	response.Body.Close()
	get := request.Clone(ctx)
	get.Method, get.URL.RawQuery = http.MethodGet, form.Encode()
	get.Body, get.GetBody, get.ContentLength = nil, nil, 0
	return http.DefaultClient.Do(get)
}

func readReply(response *http.Response) (reply queryReply, err error) {
	body, err := io.ReadAll(io.LimitReader(response.Body, maxAnswerBytes+1))
	if err != nil {
		return reply, err
	}
	if len(body) > maxAnswerBytes {
		return reply, fmt.Errorf("the answer is over %d MiB", maxAnswerBytes>>20)
	}
	isJSON := json.Unmarshal(body, &reply) == nil
	switch {
	case isJSON && reply.Error != "":
		return reply, fmt.Errorf("the server answers %d: %s", response.StatusCode, reply.Error)
	case response.StatusCode != http.StatusOK:
		return reply, fmt.Errorf("the server answers %s", response.Status)
	case !isJSON || reply.Status != "success":
		return reply, errNotPrometheus
	}
	return reply, nil
}

// samples leaves out native histograms, which have no single value.
func (r queryReply) samples() (model.Vector, error) {
	switch r.Data.ResultType {
	case model.ValVector:
		var vector model.Vector
		if json.Unmarshal(r.Data.Result, &vector) != nil {
			return nil, errNotPrometheus
		}
		return slices.DeleteFunc(vector, func(s *model.Sample) bool { return s == nil || s.Histogram != nil }), nil
	case model.ValScalar:
		var scalar model.Scalar
		if json.Unmarshal(r.Data.Result, &scalar) != nil {
			return nil, errNotPrometheus
		}
		return model.Vector{{Value: scalar.Value}}, nil
	default:
		return nil, fmt.Errorf("the result is a %s, not an instant vector or a scalar", r.Data.ResultType)
	}
}
