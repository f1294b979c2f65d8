package scrape

import (
	"errors"
	"fmt"
	"net/url"
	"slices"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/framework/clusters"
	"github.com/plimsoll/plimsoll/measurements/internal/selection"
)

// Target is what is read. Exactly one of Process, URL, Component and Pods is set.
type Target struct {
	Process   string             `json:"process"   doc:"The name of a process step. All its replicas are read."`
	URL       string             `json:"url" recorded:"address" doc:"An http or https address that this machine can reach."`
	Component clusters.Component `json:"component" doc:"apiserver, controller-manager, scheduler or etcd. All but the first need a local or kind cluster."`
	Pods      *Pods              `json:"pods"      doc:"Pods on real nodes, which are read through the API server."`
	Port      string             `json:"port"      doc:"For a process, the name of one of its ports. For pods, a container port's name or number."`
	HTTPS     bool               `json:"https"     doc:"The pods' port speaks HTTPS."`

	BearerTokenFile    string `json:"bearerTokenFile"    doc:"A file with the token for url."`
	CAFile             string `json:"caFile"             doc:"A file with the authority that signed the certificate of url. Default: the system's."`
	InsecureSkipVerify bool   `json:"insecureSkipVerify" doc:"Take any certificate from url."`
}

// Pods selects pods.
type Pods struct {
	Namespace     string `json:"namespace"     doc:"Default: all namespaces."`
	LabelSelector string `json:"labelSelector" doc:"Selects pods by label."`
}

func (p Pods) query() framework.Query {
	return framework.Query{Namespace: p.Namespace, LabelSelector: p.LabelSelector}
}

// Validate reports all that is wrong with the target.
func (t Target) Validate() error {
	var problems problemList
	given := 0
	for _, isSet := range []bool{t.Process != "", t.URL != "", t.Component != "", t.Pods != nil} {
		if isSet {
			given++
		}
	}
	problems.addIf(given != 1, "give exactly one of process, url, component and pods")
	hasPorts := t.Process != "" || t.Pods != nil
	problems.addIf(hasPorts && t.Port == "", "port is required")
	problems.addIf(!hasPorts && t.Port != "", "port is only for a process or pods")
	problems.addIf(t.HTTPS && t.Pods == nil, "https is only for pods")
	problems = append(problems, t.urlProblems()...)
	known := []clusters.Component{"", clusters.APIServer, clusters.ControllerManager, clusters.Scheduler, clusters.Etcd}
	problems.addIf(!slices.Contains(known, t.Component),
		"component is %q, not apiserver, controller-manager, scheduler or etcd", t.Component)
	if t.Pods != nil {
		problems = append(problems, selection.Validate(t.Pods.query()))
	}
	return errors.Join(problems...)
}

func (t Target) urlProblems() (problems problemList) {
	hasURLParams := t.BearerTokenFile != "" || t.CAFile != "" || t.InsecureSkipVerify
	problems.addIf(t.URL == "" && hasURLParams, "bearerTokenFile, caFile and insecureSkipVerify are only for a url")
	problems.addIf(t.CAFile != "" && t.InsecureSkipVerify, "give caFile or insecureSkipVerify, not both")
	if t.URL == "" {
		return problems
	}
	address, err := url.Parse(t.URL)
	isHTTP := err == nil && address.Host != "" && (address.Scheme == "http" || address.Scheme == "https")
	problems.addIf(!isHTTP, "url must begin with http:// or https:// and a host")
	problems.addIf(err == nil && address.User != nil,
		"url must not hold credentials, which would end up in the report: use bearerTokenFile")
	return problems
}

type problemList []error

func (p *problemList) addIf(wrong bool, format string, args ...any) {
	if wrong {
		*p = append(*p, fmt.Errorf(format, args...))
	}
}

// Needs names the process and port that a scenario must have, if any.
func (t Target) Needs() framework.Needs {
	if t.Process == "" {
		return framework.Needs{}
	}
	return framework.Needs{Process: t.Process, Port: t.Port}
}

// Describe names the target for people.
func (t Target) Describe() string {
	switch {
	case t.Process != "":
		return "process " + t.Process
	case t.Pods != nil:
		return selection.Describe("pods", t.Pods.query())
	case t.Component != "":
		return "the " + string(t.Component)
	}
	return "the url"
}
