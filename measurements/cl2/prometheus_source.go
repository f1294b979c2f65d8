package cl2

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/common/model"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/framework/fold"
)

const (
	queryTimeout   = 2 * time.Minute
	maxAnswerBytes = 32 << 20
)

type answers struct {
	NoServer bool
	Each     []answer
}

type answer struct {
	Samples model.Vector
	Failure string
}

func queries(env *framework.Env, started time.Time, all []prometheusQuery) fold.Probe[answers] {
	return fold.Probe[answers]{AtGather: true, Read: func(ctx context.Context) (got answers, _ error) {
		server := env.Options().PrometheusURL
		if server == "" {
			return answers{NoServer: true}, nil
		}
		window := fmt.Sprintf("%ds", max(int(math.Ceil(env.Now().Sub(started).Seconds())), 1))
		for _, q := range all {
			samples, err := askPrometheus(ctx, server, strings.ReplaceAll(q.Query, "%v", window))
			if got.Each = append(got.Each, answer{Samples: samples}); err != nil {
				got.Each[len(got.Each)-1] = answer{Failure: err.Error()}
			}
		}
		return got, nil
	}}
}

func askPrometheus(ctx context.Context, server, query string) (model.Vector, error) {
	address, err := url.Parse(server)
	if err != nil {
		return nil, errors.New("the Prometheus URL cannot be parsed")
	}
	ctx, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	form := strings.NewReader(url.Values{"query": {query}}.Encode())
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, address.JoinPath("api/v1/query").String(), form)
	if err != nil {
		return nil, err
	}
	request.Close = true // nothing would close an idle connection
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	response, err := http.DefaultClient.Do(request)
	if failure, ok := errors.AsType[*url.Error](err); ok {
		return nil, failure.Err // without the URL, which may hold credentials
	} else if err != nil {
		return nil, err
	}
	defer response.Body.Close()

	var answer struct {
		Status, Error string
		Data          struct {
			ResultType string
			Result     json.RawMessage
		}
	}
	if err := json.NewDecoder(io.LimitReader(response.Body, maxAnswerBytes)).Decode(&answer); err != nil {
		return nil, fmt.Errorf("the answer (%s) is not Prometheus' JSON of at most %d MiB: %w", response.Status, maxAnswerBytes>>20, err)
	}
	if answer.Status != "success" {
		return nil, fmt.Errorf("%s: %s", response.Status, answer.Error)
	}
	switch answer.Data.ResultType {
	case "vector":
		var vector model.Vector
		err = json.Unmarshal(answer.Data.Result, &vector)
		return slices.DeleteFunc(vector, func(s *model.Sample) bool { return s == nil || s.Histogram != nil }), err
	case "scalar":
		var scalar model.Scalar
		err = json.Unmarshal(answer.Data.Result, &scalar)
		return model.Vector{{Value: scalar.Value}}, err
	default:
		return nil, fmt.Errorf("the result is a %s, not an instant vector or a scalar", answer.Data.ResultType)
	}
}
