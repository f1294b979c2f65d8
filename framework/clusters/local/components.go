package local

import (
	"context"
	"fmt"
	"net/http"
	"path/filepath"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	coordinationv1client "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/client-go/rest"

	"github.com/plimsoll/plimsoll/framework/clusters"
	"github.com/plimsoll/plimsoll/framework/clusters/internal/programs"
)

// leads reports whether a program holds a leader lease, and so exits when it cannot reach the API server.
func leads(program string) bool {
	return program == programs.ControllerManager || program == programs.Scheduler
}

func programOf(component clusters.Component) (string, error) {
	name := "kube-" + string(component)
	if name != programs.APIServer && !leads(name) {
		return "", fmt.Errorf("unknown component %q", component)
	}
	return name, nil
}

func (c *cluster) serves(program string) func(context.Context) error {
	if program == programs.ControllerManager {
		return c.answers(program, "/healthz") // it has no /readyz
	}
	return c.answers(program, "/readyz")
}

// ReadComponent keeps no connection, which would outlive the measurement that asked.
func (c *cluster) ReadComponent(ctx context.Context, component clusters.Component, path string) (_ []byte, err error) {
	program, credentials := programs.Etcd, c.etcdCredentials()
	if component != clusters.Etcd {
		credentials = c.supervisor
		program, err = programOf(component)
		if err != nil {
			return nil, err
		}
	}
	config, err := rest.TLSConfigFor(credentials)
	if err != nil {
		return nil, err
	}
	return c.getWith(ctx, &http.Client{Transport: &http.Transport{TLSClientConfig: config, DisableKeepAlives: true}}, program, path)
}

func (c *cluster) etcdCredentials() *rest.Config {
	dir := c.group.Dir()
	return &rest.Config{TLSClientConfig: rest.TLSClientConfig{
		CAFile:   filepath.Join(dir, "etcd-ca.crt"),
		CertFile: filepath.Join(dir, "etcd.crt"),
		KeyFile:  filepath.Join(dir, "etcd.key"),
	}}
}

// StopComponent kills outright, since open watches hold up a graceful stop of the API server for a minute.
func (c *cluster) StopComponent(_ context.Context, component clusters.Component) error {
	name, err := programOf(component)
	if err != nil {
		return err
	}
	c.mark.disturbed.Store(true)
	return c.group.Stop(name)
}

func (c *cluster) StartComponent(ctx context.Context, component clusters.Component) error {
	name, err := programOf(component)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, startLimit)
	defer cancel()
	if leads(name) && !c.group.Running(name) {
		if c.group.Stopped(programs.APIServer) {
			// It cannot serve yet. The supervisor starts it once the API server is back.
			return c.group.Unstop(name)
		}
		_ = c.releaseLease(ctx, name) // at worst the program waits for the lease to expire
	}
	if err := c.group.Resume(name); err != nil {
		return err
	}
	if err := c.group.Await(ctx, c.serves(name), programs.Etcd, name); err != nil {
		return fmt.Errorf("starting the %s again: %w", component, err)
	}
	if name != programs.APIServer {
		return nil
	}
	// A kept cluster has no supervisor once this process has gone.
	for _, leader := range []string{programs.ControllerManager, programs.Scheduler} {
		if _, err := c.revive(ctx, leader); err != nil {
			return err
		}
	}
	return nil
}

// releaseLease gives up a dead leader's lease, so that its successor need not wait for the expiry.
func (c *cluster) releaseLease(ctx context.Context, program string) error {
	client, err := coordinationv1client.NewForConfigAndClient(c.supervisor, c.http)
	if err != nil {
		return err
	}
	_, err = client.Leases(metav1.NamespaceSystem).Patch(ctx, program, types.MergePatchType,
		[]byte(`{"spec":{"holderIdentity":""}}`), metav1.PatchOptions{})
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}
