// Package prometheus runs a real Prometheus on loopback, beside one cluster.
//
// It scrapes only a relay in this process, which reads components through the provider, and nodes and pods through
// the API server. So it needs no credentials of the cluster's, and never dials a pod or a node.
package prometheus

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/plimsoll/plimsoll/framework/clusters"
	"github.com/plimsoll/plimsoll/framework/clusters/internal/programs"
	"github.com/plimsoll/plimsoll/framework/internal/loopback"
	"github.com/plimsoll/plimsoll/framework/processes"
	"github.com/plimsoll/plimsoll/internal/child"
)

const defaultInterval = 5 * time.Second

// Find returns the path of the program: from the options' BinDir or PATH, else from conda-forge.
func Find(ctx context.Context, options clusters.Options) (string, error) {
	return programs.Prometheus(ctx, options)
}

// Config says what a server scrapes.
type Config struct {
	// Program is what [Find] returned, and Dir is a private folder that the server may fill.
	Program, Dir string
	Cluster      clusters.Cluster
	// Processes may be nil.
	Processes *processes.Set
	Monitors  []Monitor
	// Queries are those that will be asked. Kubelets, add-ons and each recorded series cost something only if one names them.
	Queries []string
	// Interval is the time between scrapes, and the most that one may take. Default: 5s.
	Interval time.Duration
}

// Server is a running Prometheus. It does not outlive this process.
type Server struct {
	config   Config
	url      string
	relay    *relay
	hasRules bool
	stop     context.CancelFunc
	// ended is done once the program has ended, and its cause says why.
	ended context.Context
}

// Start returns at once. [Server.Await] waits until it has scraped.
func Start(config Config) (_ *Server, err error) {
	config.Interval = cmp.Or(config.Interval, defaultInterval)
	ports, err := loopback.FreePorts(1)
	if err != nil {
		return nil, err
	}
	s := &Server{config: config, url: "http://" + loopback.Address(ports[0])}
	s.relay, err = startRelay(config, s.url)
	if err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			s.relay.close()
		}
	}()
	if err := s.writeFiles(); err != nil {
		return nil, err
	}
	log, err := os.Create(filepath.Join(config.Dir, "log"))
	if err != nil {
		return nil, err
	}
	defer log.Close()
	command := exec.Command(config.Program, "--config.file="+configFile, "--storage.tsdb.path=data", "--log.level=error",
		"--web.listen-address="+loopback.Address(ports[0]), "--query.max-samples=100000000")
	command.Dir, command.Stdout, command.Stderr = config.Dir, log, log
	process, err := child.Start(command)
	if err != nil {
		return nil, err
	}
	wanted, stop := context.WithCancel(context.Background())
	ended, end := context.WithCancelCause(context.Background())
	s.stop, s.ended = stop, ended
	go func() {
		status := cmp.Or(process.Wait(wanted), errors.New("exit status 0"))
		logged, _ := os.ReadFile(log.Name()) // the status matters more than a lost log
		tail := strings.TrimSpace(string(logged[max(len(logged)-600, 0):]))
		end(fmt.Errorf("Prometheus has ended (%w): %s", status, tail)) //nolint:staticcheck // a name
	}()
	return s, nil
}

// URL is where its API is.
func (s *Server) URL() string { return s.url }

// Close ends it, and leaves its folder to the caller.
func (s *Server) Close() {
	s.stop()
	<-s.ended.Done()
	s.relay.close()
}
