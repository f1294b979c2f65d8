package workers

import "context"

// These are former names.
type (
	Crew   = Coordinator
	Ground = Cluster
)

// Hire is the former name of Start.
func (c *Coordinator) Hire(ctx context.Context) error { return c.Start(ctx) }

// Dismiss is the former name of Stop.
func (c *Coordinator) Dismiss(ctx context.Context) error { return c.Stop(ctx) }

// NameOf is the former name of ImageName.
func NameOf(image string) (string, error) { return ImageName(image) }
