package processes

import (
	"slices"
	"strings"
	"sync"

	"k8s.io/client-go/rest"

	"github.com/plimsoll/plimsoll/framework/processes/internal/apiproxy"
)

// longestMessage bounds what is kept of a refusal, which may quote a whole object.
const longestMessage = 500

// Request is one request of a process, with how it ended.
type Request = apiproxy.Request

// Owner is the owner of a request's object.
type Owner = apiproxy.Owner

// hooks are the functions that a set calls for all its processes.
type hooks struct {
	followers   callbacks[Request]
	beforeStart callbacks[*Process]
}

// callbacks is a list of functions that is safe for concurrent use.
type callbacks[T any] struct {
	mu sync.Mutex
	// all is replaced, and never changed.
	all []*func(T)
}

func (c *callbacks[T]) add(f func(T)) (remove func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.all = append(slices.Clip(c.all), &f)
	return func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.all = slices.DeleteFunc(slices.Clone(c.all), func(other *func(T)) bool { return other == &f })
	}
}

func (c *callbacks[T]) call(value T) {
	c.mu.Lock()
	all := c.all
	c.mu.Unlock()
	for _, f := range all {
		(*f)(value)
	}
}

// Follow has handle called for each write and each refused request of the set's processes, also of those that start later.
// The call comes before the process hears the answer. Calls may overlap, and must not block.
func (s *Set) Follow(handle func(Request)) (stop func()) {
	if s == nil {
		return func() {}
	}
	return s.hooks.followers.add(handle)
}

// BeforeStart has prepare called for each later process, before its first replica starts. That is the time to disturb its first requests.
func (s *Set) BeforeStart(prepare func(*Process)) (stop func()) {
	return s.hooks.beforeStart.add(prepare)
}

// Watched returns the resources that the process has watched, such as pods and jobs.batch, in order.
func (p *Process) Watched() []string { return p.proxy.Watched() }

func (p *Process) openProxy(config *rest.Config) (err error) {
	p.proxy, err = apiproxy.Start(config, p.serving, apiproxy.Process{Name: p.Name(), ReaderToken: p.set.token, Log: p.logRequest})
	if err == nil {
		p.set.hooks.beforeStart.call(p)
	}
	return err
}

func (p *Process) logRequest(r Request) {
	if len(r.Message) > longestMessage {
		redacted := p.set.options.Redactor.Text(r.Message) // a secret that is cut in two could no longer be found
		r.Message = strings.ToValidUTF8(redacted[:min(len(redacted), longestMessage)], "") + "..."
	}
	p.set.hooks.followers.call(r)
}
