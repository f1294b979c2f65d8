package kube

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
)

// answer is how a fake server takes one request.
type answer func(*http.Request) (*http.Response, error)

func replyWith(code int, body string, header ...string) answer {
	return func(*http.Request) (*http.Response, error) {
		recorder := httptest.NewRecorder()
		for i := 0; i < len(header); i += 2 {
			recorder.Header().Set(header[i], header[i+1])
		}
		recorder.WriteHeader(code)
		_, _ = io.WriteString(recorder, body)
		return recorder.Result(), nil
	}
}

func refuse(code int, reason metav1.StatusReason, message string) answer {
	return replyWith(code, `{"status":"Failure","reason":"`+string(reason)+`","message":"`+strings.ReplaceAll(message, `"`, `\"`)+`"}`)
}

func failWith(err error) answer {
	return func(*http.Request) (*http.Response, error) { return nil, err }
}

// script is a server with no network. It gives its answers in order, and repeats the last.
type script struct {
	answers  []answer
	requests []string
}

func (s *script) RoundTrip(request *http.Request) (*http.Response, error) {
	if request.URL.Path == "/readyz" {
		return replyWith(http.StatusOK, "ok")(request)
	}
	s.requests = append(s.requests, request.Method+" "+request.URL.Path)
	return s.answers[min(len(s.requests), len(s.answers))-1](request)
}

func scripted(t *testing.T, answers ...answer) (*Client, *script) {
	server := &script{answers: answers}
	client, err := New(&rest.Config{Host: "http://127.0.0.1", Transport: server}, Options{})
	NewWithT(t).Expect(err).NotTo(HaveOccurred())
	return client, server
}

func TestRetryRules(t *testing.T) {
	succeed := replyWith(http.StatusOK, "{}")
	denied := refuse(http.StatusForbidden, metav1.StatusReasonForbidden, `User "a" cannot create pods`)
	for name, c := range map[string]struct {
		answers       []answer
		notIdempotent bool
		wantErr       string
		wantUncertain bool
		least, most   time.Duration
	}{
		"a server in trouble recovers": {
			answers: []answer{replyWith(503, "<html>"), succeed}, wantUncertain: true, least: FirstPause, most: 2 * FirstPause,
		},
		"a refused connection did nothing": {
			answers: []answer{failWith(syscall.ECONNREFUSED), succeed}, notIdempotent: true, least: FirstPause, most: 2 * FirstPause,
		},
		"Retry-After is honoured": {
			answers: []answer{replyWith(429, "", "Retry-After", "7"), succeed}, least: 7 * time.Second, most: 7 * time.Second,
		},
		"a server stays in trouble": {
			answers: []answer{replyWith(502, "")}, wantErr: "no usable answer for 25s: 502 Bad Gateway", wantUncertain: true,
			least: DefaultRetryTime, most: DefaultRetryTime,
		},
		"a lost reply is not repeated if it would act twice": {
			answers: []answer{failWith(io.EOF), succeed}, notIdempotent: true, wantErr: "not safe to repeat", wantUncertain: true,
		},
		"a bad request is final": {answers: []answer{refuse(422, metav1.StatusReasonInvalid, "bad"), succeed}, wantErr: "bad"},
		"a 500 that blames the request is final": {
			answers: []answer{refuse(500, "", "etcdserver: request is too large"), succeed}, wantErr: "too large",
		},
		"a denial is final once the server is ready": {
			answers: []answer{denied}, wantErr: "cannot create", least: denialRetryTime, most: denialRetryTime + 2*LongestPause,
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				g, began := NewWithT(t), time.Now()
				client, _ := scripted(t, c.answers...)
				reply, err := client.Do(t.Context(), Request{Method: http.MethodPost, Path: "/pods", NotIdempotent: c.notIdempotent})
				if c.wantErr == "" {
					g.Expect(err).NotTo(HaveOccurred())
				} else {
					g.Expect(err).To(MatchError(ContainSubstring(c.wantErr)))
				}
				g.Expect(reply.Uncertain).To(Equal(c.wantUncertain))
				g.Expect(time.Since(began)).To(And(BeNumerically(">=", c.least), BeNumerically("<=", c.most)))
			})
		})
	}
}

func TestRetryRepeatsOnlyWhatMayPass(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		callersOwn := errors.New("no such node")
		failures := []error{apierrors.NewServiceUnavailable("down"), syscall.ECONNRESET, callersOwn, nil}
		calls := 0
		err := Retry(t.Context(), time.Minute, func() error {
			calls++
			return failures[calls-1]
		})
		NewWithT(t).Expect(err).To(BeIdenticalTo(callersOwn))
	})
}

func TestARefusalDoesNotQuoteASecret(t *testing.T) {
	client, _ := scripted(t, refuse(http.StatusUnprocessableEntity, metav1.StatusReasonInvalid, "hunter2 is too short"))
	_, err := client.Do(t.Context(), Request{Method: http.MethodPost, Path: "/secrets", Secret: true})
	NewWithT(t).Expect(err).To(And(Satisfy(apierrors.IsInvalid), Not(MatchError(ContainSubstring("hunter2")))))
}

func TestCreateAfterALostReply(t *testing.T) {
	lost, exists := failWith(io.EOF), refuse(http.StatusConflict, metav1.StatusReasonAlreadyExists, "exists")
	overQuota := refuse(http.StatusForbidden, metav1.StatusReasonForbidden, "exceeded quota")
	ours, theirs, gone := replyWith(200, "ours"), replyWith(200, "theirs"), replyWith(404, "")
	for name, c := range map[string]struct {
		answers             []answer
		wantObject, wantErr string
	}{
		"the first attempt made it":          {[]answer{lost, exists, ours}, "ours", ""},
		"the first attempt used the quota":   {[]answer{lost, overQuota, ours}, "ours", ""},
		"the quota was used up before":       {[]answer{lost, overQuota, gone}, "", "exceeded quota"},
		"another object is in the way":       {[]answer{lost, exists, theirs}, "theirs", "exists"},
		"the object in the way has gone":     {[]answer{exists, gone}, "", ErrNameFreed.Error()},
		"a plain refusal needs no more said": {[]answer{overQuota, ours}, "", "exceeded quota"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				g := NewWithT(t)
				client, _ := scripted(t, c.answers...)
				created, err := client.Create(t.Context(), Creation{
					Request: Request{Method: http.MethodPost, Path: "/pods"},
					Name:    "a",
					IsOurs:  func(existing []byte) bool { return string(existing) == "ours" },
				})
				if c.wantErr == "" {
					g.Expect(err).NotTo(HaveOccurred())
				} else {
					g.Expect(err).To(MatchError(c.wantErr))
				}
				g.Expect(string(created.Object)).To(Equal(c.wantObject))
			})
		})
	}
}

func TestClientGoReadsWhatEncodeWrites(t *testing.T) {
	g := NewWithT(t)
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "a"}}
	body, contentType, err := Encode(&Resource{APIVersion: "v1", Kind: "Pod"}, pod)
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(contentType).To(Equal(Protobuf))
	decoded, _, err := scheme.Codecs.UniversalDeserializer().Decode(body, nil, nil)
	g.Expect(decoded, err).To(Equal(pod))
	var metadata metav1.PartialObjectMetadata
	g.Expect(Decode(body, &metadata)).To(Succeed())
	g.Expect(metadata.Name).To(Equal("a"))
}

const widgets = `{"resources":[{"name":"widgets","kind":"Widget","verbs":["list"]},{"name":"widgets/status","kind":"Widget"}]}`

func TestDiscoveryFindsAKindThatIsInstalledLater(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := NewWithT(t)
		client, server := scripted(t, replyWith(404, ""), replyWith(200, `{"resources":[]}`), replyWith(503, ""), replyWith(200, widgets))
		_, err := client.Discovery().Find(t.Context(), "example.com/v1", "Widget")
		g.Expect(err).To(MatchError(ErrNotServed))

		found, err := client.Discovery().Await(t.Context(), "example.com/v1", "widget", time.Minute)
		g.Expect(err).NotTo(HaveOccurred())
		g.Expect(found.Path("", "a")).To(Equal("/apis/example.com/v1/widgets/a"))
		g.Expect(found.HasSubresource("status") && found.Allows("list")).To(BeTrue())
		g.Expect(found.HasSubresource("scale") || found.Allows("delete")).To(BeFalse())

		g.Expect(client.Within(0).Discovery().FindPlural(t.Context(), "example.com/v1", "widgets")).To(BeIdenticalTo(found))
		g.Expect(server.requests).To(And(HaveLen(4), HaveEach("GET /apis/example.com/v1")))
	})
}

func TestDiscoveryEndsWithItsContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g, began := NewWithT(t), time.Now()
		client, _ := scripted(t, func(request *http.Request) (*http.Response, error) {
			<-request.Context().Done()
			return nil, request.Context().Err()
		})
		for _, apiVersion := range []string{"v1", ""} {
			ctx, cancel := context.WithTimeout(t.Context(), time.Second)
			_, err := client.Discovery().Find(ctx, apiVersion, "Pod")
			cancel()
			g.Expect(err).To(MatchError(context.DeadlineExceeded))
		}
		g.Expect(time.Since(began)).To(Equal(2 * time.Second))
	})
}

func TestClientGoAddsNoRetriesToDiscovery(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := NewWithT(t)
		client, server := scripted(t, failWith(io.ErrUnexpectedEOF))
		_, err := client.Discovery().Through(client.Once).Find(t.Context(), "v1", "Pod")
		g.Expect(err).To(MatchError(io.ErrUnexpectedEOF))
		g.Expect(server.requests).To(HaveLen(1))
	})
}

func TestABrokenGroupHidesNoOtherKind(t *testing.T) {
	const aggregated = JSON + ";g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList"
	resource := func(plural, kind string) string {
		return `{"resource":"` + plural + `","responseKind":{"kind":"` + kind + `"},"scope":"Namespaced"}`
	}
	core := `{"items":[{"versions":[{"version":"v1","resources":[` + resource("pods", "Pod") + `]}]}]}`
	groups := `{"items":[{"metadata":{"name":"broken.io"},"versions":[{"version":"v1","freshness":"Stale"}]},
		{"metadata":{"name":"example.com"},"versions":[
			{"version":"v2","resources":[` + resource("widgets", "Widget") + `]},
			{"version":"v1","resources":[` + resource("widgets", "Widget") + `,` + resource("gadgets", "Gadget") + `]}]}]}`
	g := NewWithT(t)
	client, server := scripted(t, replyWith(200, core, "Content-Type", aggregated), replyWith(200, groups, "Content-Type", aggregated))
	all, err := client.Discovery().All(t.Context())
	g.Expect(err).To(MatchError(ContainSubstring("discover broken.io/v1")))
	var paths []string
	for _, r := range all {
		paths = append(paths, r.Path("", ""))
	}
	g.Expect(paths).To(HaveExactElements("/api/v1/pods", "/apis/example.com/v2/widgets", "/apis/example.com/v1/gadgets"))
	g.Expect(server.requests).To(HaveLen(2))
}
