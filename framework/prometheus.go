package framework

import (
	"context"
	"time"
)

// Prometheus is a server that the run has started for itself.
type Prometheus interface {
	// Await returns once each target has had a scrape that began after this call. Unless since is zero,
	// that is at least the target's second, and comes a whole interval after since.
	Await(ctx context.Context, since time.Time) (Scrapes, error)
}

// Scrapes describes the latest scrape of each target.
type Scrapes struct {
	// First is when the earliest began. A window that reaches back to it holds them all.
	First time.Time
	// Step is the next time after them at which a subquery takes a step. One that is evaluated earlier misses the last of them.
	Step      time.Time
	Unscraped []Unscraped
}

// Unscraped says that series with these labels job and endpoint are missing or out of date.
type Unscraped struct{ Job, Endpoint, Why string }
