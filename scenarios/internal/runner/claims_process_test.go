//go:build unix

package runner_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/plimsoll/plimsoll/reports"
)

func TestAScriptFailsAtItsFirstFailingCommand(t *testing.T) {
	b := newBench(t)
	for command, want := range map[string]reports.Verdict{
		`"false\ntrue"`:                  reports.Fail,
		`"false; true"`:                  reports.Fail,
		`[sh, -uc, "false; true"]`:       reports.Fail,
		`"set +e; false; true"`:          reports.Pass,
		`[sh, -c, 'test "$0" = -c', -c]`: reports.Pass,
	} {
		report := b.run(head+"steps: [exec: {command: "+command+"}]", want)
		NewWithT(t).Expect(report.Claims).To(ConsistOf(And(HaveField("Kind", reports.CommandClaim), HaveField("Met", want == reports.Pass))))
	}
}

// numberIn waits until a process has written a number to a file in the scenario's folder.
func (b *bench) numberIn(ctx context.Context, name string) (number int, err error) {
	err = wait.PollUntilContextCancel(ctx, 10*time.Millisecond, true, func(context.Context) (bool, error) {
		text, _ := os.ReadFile(filepath.Join(b.dir, name)) // it is empty until then
		_, err := fmt.Sscanln(string(text), &number)
		return err == nil, nil
	})
	return number, err
}

// exitsInCleanUp is a scenario whose clean-up waits on a finalizer, and whose process has no rights.
const exitsInCleanUp = head + `steps:
- apply:
    manifest:
    - {apiVersion: v1, kind: ConfigMap, metadata: {name: shop, finalizers: [example.com/held]}}
    - {apiVersion: v1, kind: ServiceAccount, metadata: {name: operator}}
- process:
    name: operator
    serviceAccount: $NS/operator
    command: [sh, -c, 'cp "$KUBECONFIG" k; echo $$ >pid; until [ -e go ]; do sleep 0.05; done; exit 2']
`

// endProcessInCleanUp holds clean-up up until it has called before, and the process has exited.
func (b *bench) endProcessInCleanUp(ctx context.Context, before func()) error {
	pid, err := b.numberIn(ctx, "pid")
	if err != nil {
		return err
	}
	configMaps := b.resource("v1/configmaps", b.ns)
	err = wait.PollUntilContextCancel(ctx, 10*time.Millisecond, true, func(ctx context.Context) (bool, error) {
		live, err := configMaps.Get(ctx, "shop", metav1.GetOptions{})
		return err == nil && live.GetDeletionTimestamp() != nil, err
	})
	before()
	err = errors.Join(err, os.WriteFile(filepath.Join(b.dir, "go"), nil, 0o600))
	isGone := func(context.Context) (bool, error) { return syscall.Kill(pid, 0) != nil, nil }
	err = errors.Join(err, wait.PollUntilContextCancel(ctx, 10*time.Millisecond, true, isGone))
	_, patchErr := configMaps.Patch(ctx, "shop", types.MergePatchType, []byte(`{"metadata": {"finalizers": null}}`), metav1.PatchOptions{})
	return errors.Join(err, patchErr)
}

func TestAProcessMustLiveThroughCleanUp(t *testing.T) {
	b, g := newBench(t), NewWithT(t)
	var helper errgroup.Group
	helper.Go(func() error { return b.endProcessInCleanUp(t.Context(), func() {}) })
	report := b.run(exitsInCleanUp, reports.Fail, "during clean-up: process operator, replica 0, exited (exit status 2)")
	g.Expect(helper.Wait()).To(Succeed())
	g.Expect(report.UnmetClaims()).To(ConsistOf(HaveField("Reason", "it exited during clean-up")))
}

func TestAProcessMayExitWhenCleanUpTakesItsRights(t *testing.T) {
	b := newBench(t)
	beRefused := func() {
		config, err := clientcmd.BuildConfigFromFlags("", filepath.Join(b.dir, "k"))
		if err == nil {
			_, err = corev1client.NewForConfigOrDie(config).Pods(b.ns).List(t.Context(), metav1.ListOptions{})
		}
		if !apierrors.IsForbidden(err) && !apierrors.IsUnauthorized(err) {
			t.Errorf("the process's request gave %v", err)
		}
	}
	var helper errgroup.Group
	helper.Go(func() error { return b.endProcessInCleanUp(t.Context(), beRefused) })
	b.run(exitsInCleanUp, reports.Pass)
	b.must(helper.Wait())
}

func TestAWebhookServiceMustBeNamed(t *testing.T) {
	const scenario = head + `steps:
- process:
    name: p
    command: [sh, -c, 'echo $(PORT_HOOK) >port; exec sleep 600']
    ports: [hook]
    webhook: {service: $NS/hook, port: hook}
- apply:
    manifest:
      apiVersion: admissionregistration.k8s.io/v1
      kind: ValidatingWebhookConfiguration
      metadata: {name: $P}
      webhooks:
      - {name: a.example.com, admissionReviewVersions: [v1], sideEffects: None, clientConfig: {service: {namespace: $NS, name: %s}}}
`
	for service, want := range map[string]reports.Verdict{"hook": reports.Pass, "other": reports.Inconclusive} {
		t.Run(service, func(t *testing.T) {
			b := newBench(t)
			var helper errgroup.Group
			helper.Go(func() error { // a shell cannot listen, so the test does
				port, err := b.numberIn(t.Context(), "port")
				if err != nil {
					return err
				}
				listener, err := net.Listen("tcp", fmt.Sprint("127.0.0.1:", port))
				if err == nil {
					context.AfterFunc(t.Context(), func() { _ = listener.Close() })
				}
				return err
			})
			report := b.run(fmt.Sprintf(scenario, service), want)
			b.must(helper.Wait())
			if want != reports.Pass {
				b.mentions(report.Reason, "the webhooks of process p were not tested")
			}
		})
	}
}
