package local

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"

	rbacv1 "k8s.io/api/rbac/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/version"
	rbacv1client "k8s.io/client-go/kubernetes/typed/rbac/v1"
	storagev1client "k8s.io/client-go/kubernetes/typed/storage/v1"

	"github.com/plimsoll/plimsoll/framework/clusters"
	"github.com/plimsoll/plimsoll/framework/clusters/internal/kubelet"
	"github.com/plimsoll/plimsoll/framework/clusters/internal/process"
	"github.com/plimsoll/plimsoll/framework/clusters/internal/programs"
)

// nearlyReady leaves out the two start-up tasks of the API server that begin with a second's sleep.
const nearlyReady = "/readyz?exclude=poststarthook/rbac/bootstrap-roles&exclude=poststarthook/scheduling/bootstrap-system-priority-classes"

// boot starts each program as soon as what it needs is there. Any earlier, it would back off for a second.
func (c *cluster) boot(ctx context.Context, command map[string]process.Program) error {
	if err := c.launch(ctx, command[programs.Etcd], c.etcdListens); err != nil {
		return err
	}
	if err := c.launch(ctx, command[programs.APIServer], c.answers(programs.APIServer, nearlyReady)); err != nil {
		return err
	}

	// While the API server sleeps, do all that needs none of its default roles.
	kubelets, err := c.simulation().Program(c.group.Dir(), kubeletKubeconfig)
	if err != nil {
		return err
	}
	if err := errors.Join(c.group.Start(kubelets), c.group.Start(command[programs.Scheduler])); err != nil {
		return err
	}
	nodes, err := c.populate(ctx)
	if err != nil {
		return err
	}

	if err := c.await(ctx, c.serves(programs.APIServer)); err != nil {
		return err
	}
	return c.launch(ctx, command[programs.ControllerManager],
		c.answers(programs.APIServer, "/api/v1/namespaces/default/serviceaccounts/default"), // pods are refused without it
		c.serves(programs.Scheduler),
		func(ctx context.Context) error { return c.Ready(ctx, nodes) })
}

func (c *cluster) launch(ctx context.Context, program process.Program, conditions ...func(context.Context) error) error {
	if err := c.group.Start(program); err != nil {
		return err
	}
	return c.await(ctx, conditions...)
}

// await waits for each condition in turn, and gives up if a program dies.
func (c *cluster) await(ctx context.Context, conditions ...func(context.Context) error) error {
	for _, holds := range conditions {
		if err := c.group.Await(ctx, holds, c.group.Programs()...); err != nil {
			return err
		}
	}
	return nil
}

// etcdListens looks for the socket and does not dial it, since the full path may be too long for a socket's address.
func (c *cluster) etcdListens(context.Context) error {
	_, err := os.Stat(filepath.Join(c.group.Dir(), etcdSocket))
	return err
}

// populate creates the objects that a new cluster has, and returns the names of its nodes.
func (c *cluster) populate(ctx context.Context) (nodes []string, err error) {
	if err := c.readVersion(ctx); err != nil {
		return nil, err
	}
	c.Nodes, err = c.simulation().Nodes(c.supervisor)
	if err != nil {
		return nil, err
	}
	if err := errors.Join(c.bindAdmins(ctx), c.createStorageClass(ctx)); err != nil {
		return nil, err
	}
	plain := []clusters.NodeGroup{{Name: "node", Count: c.state.Spec.Nodes}}
	return c.RegisterGroups(ctx, append(plain, c.state.Spec.NodeGroups...))
}

func (c *cluster) readVersion(ctx context.Context) error {
	body, err := c.get(ctx, programs.APIServer, "/version")
	if err != nil {
		return err
	}
	var info version.Info
	err = json.Unmarshal(body, &info)
	c.state.Version = info.GitVersion
	return err
}

func (c *cluster) bindAdmins(ctx context.Context) error {
	rbac, err := rbacv1client.NewForConfigAndClient(c.supervisor, c.http)
	if err != nil {
		return err
	}
	_, err = rbac.ClusterRoleBindings().Create(ctx, &rbacv1.ClusterRoleBinding{
		ObjectMeta: metav1.ObjectMeta{Name: adminGroup},
		Subjects:   []rbacv1.Subject{{Kind: rbacv1.GroupKind, Name: adminGroup}},
		RoleRef:    rbacv1.RoleRef{Kind: "ClusterRole", Name: "cluster-admin"},
	}, metav1.CreateOptions{})
	return err
}

func (c *cluster) createStorageClass(ctx context.Context) error {
	storage, err := storagev1client.NewForConfigAndClient(c.supervisor, c.http)
	if err != nil {
		return err
	}
	_, err = storage.StorageClasses().Create(ctx, &storagev1.StorageClass{
		ObjectMeta:  metav1.ObjectMeta{Name: "standard", Annotations: map[string]string{"storageclass.kubernetes.io/is-default-class": "true"}},
		Provisioner: kubelet.Provisioner,
	}, metav1.CreateOptions{})
	return err
}
