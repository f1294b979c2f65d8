package reconciles

import (
	"context"
	"net/http"
	"time"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/framework/fold"
	"github.com/plimsoll/plimsoll/measurements/internal/scrape"
)

// reading is one round of scrapes. The conflicts are counted on both sides of it, so that no error comes without its conflict.
type reading struct {
	Round                           scrape.Round
	ConflictsBefore, ConflictsAfter int64
}

func probe(env *framework.Env, config Config) fold.Probe[reading] {
	families := []scrape.Family{{Name: resultsFamily}, {Name: errorsFamily}, {Name: terminalFamily}, {Name: timeFamily}}
	scraper := scrape.Follow(env, time.Second, scrape.Request{Families: families}, config.target(), "/metrics")
	read := func(ctx context.Context) (reading, error) {
		before := conflictsOf(env, config.Process)
		round, err := scraper.Read(ctx)
		return reading{round, before, conflictsOf(env, config.Process)}, err
	}
	return fold.Probe[reading]{Read: read, Period: scraper.Period, Cumulative: true, Close: scraper.Close}
}

func conflictsOf(env *framework.Env, process string) (conflicts int64) {
	calls, _ := env.Options().Processes.Calls(process)
	for call, n := range calls {
		if call.Code == http.StatusConflict {
			conflicts += n
		}
	}
	return conflicts
}
