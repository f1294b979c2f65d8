package faultproxy

import (
	"net/http"

	"k8s.io/client-go/rest"
)

// Before returns a copy of config that calls hook before each request. If hook fails, the request fails unsent.
func Before(config *rest.Config, hook func(*http.Request) error) *rest.Config {
	config = rest.CopyConfig(config)
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return hooked{next, hook} })
	return config
}

type hooked struct {
	next http.RoundTripper
	hook func(*http.Request) error
}

func (h hooked) WrappedRoundTripper() http.RoundTripper { return h.next }

func (h hooked) RoundTrip(r *http.Request) (*http.Response, error) {
	if err := h.hook(r); err != nil {
		return nil, err
	}
	return h.next.RoundTrip(r)
}
