package framework

import (
	"context"
	"time"
)

// Prometheus is a server that the run has started for itself.
type Prometheus interface {
	// Await returns once each target has had two scrapes since a time, the last of which began after this call.
	// With the zero time, any one scrape will do. It returns what is missing from those scrapes.
	Await(ctx context.Context, since time.Time) ([]Unscraped, error)
}

// Unscraped says that series with these labels job and endpoint are missing or out of date.
type Unscraped struct{ Job, Endpoint, Why string }
