package endpoints

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"github.com/plimsoll/plimsoll/measurements/internal/params"
)

const (
	defaultGrace = 10 * time.Second
	remedyNone   = "none"
	// remedyRequeue annotates a tenant's object, so that its syncer retries.
	remedyRequeue = "requeue"
)

// Config is the params of EndpointsConsistency.
type Config struct {
	Namespace     string        `json:"namespace"     doc:"The namespace of the Services, or of the tenants' Endpoints. Default: all."`
	LabelSelector string        `json:"labelSelector" doc:"Selects the Services, or the tenants' Endpoints. Default: all."`
	Grace         time.Duration `json:"grace"         default:"10s" min:"0" limit:"nonzero" doc:"How long a difference may last before it is a violation."`

	ManagedBy  string `json:"managedBy"  doc:"Compare only the EndpointSlices of this manager. Default: all that name the Service, as a proxy would use them."`
	SlicesOnly bool   `json:"slicesOnly" doc:"Leave legacy Endpoints out, for clusters that do not maintain them."`

	Against          string   `json:"against"          doc:"The host cluster. If set, tenants' Endpoints are compared with the host's, in place of pods with slices."`
	Tenants          []string `json:"tenants"          doc:"The tenant clusters. Default: the measurement's own, or all others if that is the host."`
	NamespaceMapping string   `json:"namespaceMapping" doc:"Where a tenant's namespace is on the host: same, virtualcluster, or a pattern such as {tenant}-{namespace}. Default: same."`
	HostSelector     string   `json:"hostSelector"     doc:"Selects the host's Endpoints. Default: labelSelector."`
	Remedy           string   `json:"remedy"           doc:"none, or requeue to annotate a tenant's missing or mismatched object so that its syncer retries. Default: none."`

	// RemedyFunc takes the place of Remedy. It is called for a violation across clusters, of any kind,
	// and again at growing intervals while that lasts. Calls for one tenant do not overlap.
	RemedyFunc func(context.Context, Finding) error `json:"-"`
}

// Finding is a violation across clusters, as a remedy gets it.
type Finding struct {
	// Kind is "missing", "extra" or "mismatched".
	Kind   string
	Tenant string
	// TenantConfig reaches the tenant.
	TenantConfig *rest.Config
	// Namespace is the tenant's. It is empty for an extra object, which the tenant does not have.
	Namespace, HostNamespace, Name string

	// uid is that of the tenant's object.
	uid types.UID
}

// Validate reports all that is wrong with the config.
func (c Config) Validate() error {
	problems := []error{params.Validate(c)}
	complain := func(format string, args ...any) { problems = append(problems, fmt.Errorf(format, args...)) }
	if _, err := labels.Parse(c.LabelSelector); err != nil {
		complain("labelSelector: %w", err)
	}
	if _, err := labels.Parse(c.HostSelector); err != nil {
		complain("hostSelector: %w", err)
	}
	if _, err := newMapping(c.NamespaceMapping, "tenant"); err != nil {
		complain("namespaceMapping: %w", err)
	}
	if !slices.Contains([]string{"", remedyNone, remedyRequeue}, c.Remedy) {
		complain("remedy is %q: it can be %s or %s", c.Remedy, remedyNone, remedyRequeue)
	}
	if c.Against == "" {
		if len(c.Tenants) > 0 || c.NamespaceMapping != "" || c.HostSelector != "" || c.remedy() != nil {
			complain("tenants, namespaceMapping, hostSelector and remedy need a host cluster in against")
		}
		return errors.Join(problems...)
	}
	if c.ManagedBy != "" || c.SlicesOnly {
		complain("managedBy and slicesOnly are about pods and slices, and cannot go with against")
	}
	for i, name := range c.Tenants {
		if name == c.Against {
			complain("%q is both the host and a tenant", name)
		} else if slices.Index(c.Tenants, name) < i {
			complain("tenants lists %q twice", name)
		}
	}
	return errors.Join(problems...)
}

func (c Config) remedy() func(context.Context, Finding) error {
	if c.RemedyFunc == nil && c.Remedy == remedyRequeue {
		return requeue
	}
	return c.RemedyFunc
}
