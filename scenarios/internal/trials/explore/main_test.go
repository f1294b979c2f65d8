package explore_test

import (
	"context"
	"flag"
	"log"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/plimsoll/plimsoll/hack/testcluster"
	"github.com/plimsoll/plimsoll/internal/times"
	"github.com/plimsoll/plimsoll/reports"
	"github.com/plimsoll/plimsoll/scenarios"
)

const operatorMarker = "tiny-operator"

func TestMain(m *testing.M) {
	if len(os.Args) > 1 && os.Args[1] == operatorMarker {
		log.Fatal(tinyOperator(context.Background(), os.Args[2:]))
	}
	testcluster.Main(m)
}

// tinyOperator answers the ConfigMap "order" with the ConfigMap "answer". It has habits that might pass for a bug, and some bugs.
func tinyOperator(ctx context.Context, args []string) error {
	flags := flag.NewFlagSet(operatorMarker, flag.ExitOnError)
	late := flags.Duration("late", 0, "how long to wait before the first request")
	requeue := flags.Duration("requeue", 0, "how long to wait after an error")
	timer := flags.Duration("timer", 0, "make the ConfigMap receipt this long after the order was first seen")
	listen := flags.String("listen", "", "an address to hold")
	tickets := flags.String("tickets", "", "a folder of files, one of which it takes to make the ConfigMap bonus")
	progress := flags.Bool("progress", false, "write a random number of stages into the answer and then the last, and drop any error")
	draft := flags.String("draft", "", "make a ConfigMap with a random name, and delete strays before or after each try")
	_ = flags.Parse(args) // it exits on an error
	if *listen != "" {
		listener, err := net.Listen("tcp", *listen)
		if err != nil {
			return err
		}
		defer listener.Close()
	}
	config, err := clientcmd.BuildConfigFromFlags("", os.Getenv("KUBECONFIG"))
	if err != nil {
		return err
	}
	config.QPS = 100
	time.Sleep(*late)
	client := corev1client.NewForConfigOrDie(config).ConfigMaps("tiny-1")
	ensure := func(name string) {
		for {
			_, err := client.Create(ctx, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: name}}, metav1.CreateOptions{})
			if err == nil || apierrors.IsAlreadyExists(err) {
				return
			}
			time.Sleep(*requeue)
		}
	}
	for times.Sleep(ctx, 50*time.Millisecond) {
		if _, err := client.Get(ctx, "order", metav1.GetOptions{}); err == nil {
			break
		}
	}
	if *timer > 0 {
		time.AfterFunc(*timer, func() { ensure("receipt") })
	}
	ensure("answer")
	if *draft != "" {
		makeDraft(ctx, client, *draft == "before")
	}
	if *progress {
		for left := 1 + rand.IntN(20); left >= 0; left-- {
			answer := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "answer"}, Data: map[string]string{"left": strconv.Itoa(left)}}
			_, _ = client.Update(ctx, answer, metav1.UpdateOptions{}) // the bug
		}
	}
	if left, _ := os.ReadDir(*tickets); len(left) > 0 && os.Remove(filepath.Join(*tickets, left[0].Name())) == nil {
		ensure("bonus")
	}
	return times.Wait(ctx, time.Hour)
}

// makeDraft leaves one draft. Unless it tidies first, there are two for a moment after a lost reply.
func makeDraft(ctx context.Context, client corev1client.ConfigMapInterface, tidiesFirst bool) {
	draft := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{GenerateName: "draft-", Labels: map[string]string{"draft": "yes"}}}
	deleteAllBut := func(name string) {
		strays := metav1.ListOptions{LabelSelector: "draft", FieldSelector: "metadata.name!=" + name}
		_ = client.DeleteCollection(ctx, metav1.DeleteOptions{}, strays) // a stray that stays is a finding
	}
	for ctx.Err() == nil {
		if tidiesFirst {
			deleteAllBut("none")
		}
		if made, err := client.Create(ctx, draft, metav1.CreateOptions{}); err == nil {
			deleteAllBut(made.Name)
			return
		}
	}
}

const (
	order  = "- apply: {manifest: {apiVersion: v1, kind: ConfigMap, metadata: {name: order}}}\n"
	settle = "- settle: {process: tiny, quiet: 500ms}\n"
)

// exploreTiny starts tinyOperator with some flags. rest follows the key `steps`.
func exploreTiny(t *testing.T, flags, rest string, wanted scenarios.ExplorePlan) (*reports.Report, string, error) {
	t.Helper()
	testcluster.SkipIfShort(t)
	t.Parallel()
	path, dir := filepath.Join(t.TempDir(), "tiny.yaml"), filepath.Join(t.TempDir(), "found")
	text := "apiVersion: plimsoll/v1\nnamespace: {prefix: tiny}\nclusters: [{nodes: 1}]\nexplore: {patience: 10s}\n" +
		"setup:\n- process: {name: tiny, command: [$(PLIMSOLL), " + operatorMarker + ", " + flags + "]}\nsteps:\n" + rest
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	options := scenarios.TrialOptions{Run: scenarios.RunOptions{ReportDir: dir, Log: func(line string) { t.Log(line) }}}
	return scenarios.Explore(t.Context(), path, wanted, scenarios.LoadOptions{}, options)
}
