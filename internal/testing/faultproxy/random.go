package faultproxy

import (
	"math/rand/v2"
	"net/http"
	"time"
)

// Plant starts one fault at random, and returns its name.
func (p *Proxy) Plant(random *rand.Rand) string {
	refuse := func(code int) func() {
		return func() {
			p.Refuse(code, 1+random.IntN(4))
			p.CutWatches()
		}
	}
	faults := []struct {
		name  string
		plant func()
	}{
		{"cut", p.CutWatches},
		{"410", p.ExpireWatches},
		{"429", refuse(http.StatusTooManyRequests)},
		{"500", refuse(http.StatusInternalServerError)},
		{"401", refuse(http.StatusUnauthorized)},
		{"lost replies", func() { p.LoseReplies(1 + random.IntN(3)) }},
		{"slow watches", func() { p.DelayWatches(time.Duration(random.IntN(1000)) * time.Millisecond) }},
		{"slow requests", func() { p.DelayRequests(time.Duration(random.IntN(200)) * time.Millisecond) }},
		{"stall", p.StallWatches},
		{"stall all", p.StallAllWatches},
		{"heal", p.Heal},
	}
	fault := faults[random.IntN(len(faults))]
	fault.plant()
	return fault.name
}
