// Package existing connects to a cluster that something else runs. It edits a kubeconfig only to save refreshed OIDC tokens.
package existing

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/version"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/plimsoll/plimsoll/framework/clusters"
	"github.com/plimsoll/plimsoll/framework/clusters/kubeconfig"
	"github.com/plimsoll/plimsoll/framework/internal/nodeinfo"
	"github.com/plimsoll/plimsoll/reports"
)

// answerLimit is how long a cluster has to answer each request.
const answerLimit = 12 * time.Second

type cluster struct {
	info   reports.Cluster
	config *rest.Config

	mu   sync.Mutex
	file *clientcmdapi.Config
}

// Open connects to the cluster that spec names by Kubeconfig, Context or InCluster. One of them must be set:
// the ambient kubeconfig's current context is never taken by default.
// If the cluster does not answer, or refuses the credentials, the error wraps clusters.ErrUnavailable.
func Open(ctx context.Context, spec clusters.Spec, opts clusters.Options) (clusters.Cluster, error) {
	file, err := kubeconfig.Load(spec)
	if err != nil {
		return nil, err
	}
	config, err := clientcmd.NewNonInteractiveClientConfig(*file, file.CurrentContext, &clientcmd.ConfigOverrides{}, nil).ClientConfig()
	if err != nil {
		return nil, fmt.Errorf("kubeconfig context %s: %w", file.CurrentContext, err)
	}
	config.QPS = -1
	c := &cluster{info: reports.Cluster{Name: cmp.Or(spec.Name, "main"), Provider: clusters.Existing}, file: file, config: config}
	if config.AuthProvider != nil {
		config.AuthConfigPersister = tokenSaver{c}
	}

	asking := rest.CopyConfig(config)
	asking.ContentType, asking.Timeout = "application/vnd.kubernetes.protobuf", answerLimit
	core, err := corev1client.NewForConfig(asking)
	if err != nil {
		return nil, fmt.Errorf("kubeconfig context %s: %w", file.CurrentContext, err)
	}
	if err = c.readVersion(ctx, core); err == nil {
		err = c.countNodes(ctx, core)
		if apierrors.IsForbidden(err) { // a user of one namespace can still run scenarios there
			if opts.Progress != nil {
				opts.Progress("no right to list the nodes of " + c.info.Name + ", so their number is unknown")
			}
			err = nil
		}
	}
	if err != nil {
		return nil, fmt.Errorf("%w: %s at %s: %w", clusters.ErrUnavailable, c.info.Name, config.Host, err)
	}
	return c, nil
}

func (c *cluster) readVersion(ctx context.Context, core *corev1client.CoreV1Client) error {
	ctx, cancel := context.WithTimeoutCause(ctx, answerLimit, fmt.Errorf("no answer in %s", answerLimit))
	defer cancel()
	// A credential plugin that hangs does not heed the context, so the request runs apart.
	answer := make(chan rest.Result, 1)
	go func() {
		answer <- core.RESTClient().Get().AbsPath("/version").SetHeader("Accept", "application/json").Do(ctx)
	}()
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case result := <-answer:
		body, err := result.Raw()
		if apierrors.IsUnauthorized(err) {
			return fmt.Errorf("the credentials are refused: %w", err)
		} else if err != nil {
			return err
		}
		var info version.Info
		if json.Unmarshal(body, &info) != nil || info.GitVersion == "" {
			return errors.New("what answers there is not a Kubernetes API server")
		}
		c.info.KubernetesVersion = info.GitVersion
		return nil
	}
}

func (c *cluster) countNodes(ctx context.Context, core *corev1client.CoreV1Client) (err error) {
	c.info.Nodes, c.info.SimulatedNodes, err = nodeinfo.Count(ctx, core.Nodes())
	return err
}

func (c *cluster) Info() reports.Cluster       { return c.info }
func (c *cluster) Config() *rest.Config        { return rest.CopyConfig(c.config) }
func (c *cluster) Disposable() bool            { return false }
func (c *cluster) Close(context.Context) error { return nil }

func (c *cluster) Kubeconfig() ([]byte, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return clientcmd.Write(*c.file)
}
