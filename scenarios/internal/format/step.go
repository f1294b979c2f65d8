package format

import (
	"strconv"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/plimsoll/plimsoll/framework/faults"
	"github.com/plimsoll/plimsoll/internal/userfile"
	"github.com/plimsoll/plimsoll/scenarios/internal/leasefleet"
)

// Step is one step, with modules inlined. Exactly one of the fields from Phases to Leases is set.
type Step struct {
	At     Position        `json:"-"`
	Source userfile.Source `json:"-"`
	// Name is never empty in a loaded scenario.
	Name string `json:"name" doc:"What progress and the report call the step."`
	// Cluster is never empty in a loaded scenario.
	Cluster string `json:"cluster" doc:"The cluster to act on. Default: the first."`

	Phases       []*Phase         `json:"phases" doc:"Create, update or delete numbered objects at a set pace. Phases run side by side."`
	Measurements []*Call          `json:"-"`
	Apply        *Apply           `json:"apply"  doc:"Create or update plain manifests under their own names."`
	Scale        *Scale           `json:"scale"  doc:"Set a workload's replicas."`
	Patch        *Patch           `json:"patch"  doc:"Change objects."`
	Delete       *Delete          `json:"delete" doc:"Delete objects."`
	Exec         *Exec            `json:"exec"   doc:"Run a command, with KUBECONFIG set to the step's cluster."`
	Sleep        *time.Duration   `json:"sleep"  doc:"Wait this long."`
	Fault        *faults.Spec     `json:"fault" doc:"Break something, and undo it after a time or when the run ends."`
	Leases       *leasefleet.Spec `json:"leases" doc:"Hold leases as a fleet of servers would, and abandon some."`

	// Written and Module are the file's words, from which the loader makes Measurements and further steps.
	Written []*Measurement `json:"measurements" doc:"Start or gather measurements, side by side."`
	Module  *Module        `json:"module" doc:"Put the steps of another file here."`

	// defaultName is set if the file gave no name.
	defaultName bool
}

// Module is the `module` step.
type Module struct {
	Path   string         `json:"path" doc:"A templated file with steps, from the scenario's folder."`
	Params map[string]any `json:"params" doc:"Variables for that file. They do not reach its own modules or object templates."`
}

// Phase brings the number of copies of a bundle, in each of its namespaces, to ReplicasPerNamespace.
type Phase struct {
	At                   Position        `json:"-"`
	Source               userfile.Source `json:"-"`
	NamespaceRange       *NamespaceRange `json:"namespaceRange"       doc:"Numbered namespaces to act in. With neither this nor namespaceList, objects are cluster-scoped."`
	NamespaceList        []string        `json:"namespaceList"        doc:"Named namespaces to act in."`
	ReplicasPerNamespace int             `json:"replicasPerNamespace" render:"always" doc:"How many copies each namespace ends with. More than before creates, fewer deletes, the same updates."`
	TuningSetName        string          `json:"tuningSet"            doc:"The tuning set that paces the phase."`
	Bundle               []*BundleEntry  `json:"objectBundle"         doc:"The objects that make up one copy."`

	// TuningSet is the one that TuningSetName names. It is never nil.
	TuningSet *TuningSet `json:"-"`
}

// Namespaces lists where the phase acts. At cluster scope that is one empty name.
func (p *Phase) Namespaces() []string {
	switch {
	case p.NamespaceRange != nil:
		return numbered(p.NamespaceRange.Basename, p.NamespaceRange.Min, p.NamespaceRange.Max)
	case len(p.NamespaceList) > 0:
		return p.NamespaceList
	default:
		return []string{""}
	}
}

// NamespaceRange is Basename-Min to Basename-Max.
type NamespaceRange struct {
	Min      int    `json:"min" render:"always"     doc:"The first number."`
	Max      int    `json:"max" render:"always"     doc:"The last number."`
	Basename string `json:"basename" doc:"The name before the number. Default: the namespace prefix."`
}

func numbered(prefix string, first, last int) []string {
	var names []string
	for i := first; i <= last; i++ {
		names = append(names, prefix+"-"+strconv.Itoa(i))
	}
	return names
}

// BundleEntry is one object template of a phase.
type BundleEntry struct {
	At                 Position        `json:"-"`
	Source             userfile.Source `json:"-"`
	Basename           string          `json:"basename"                 doc:"Objects are named BASENAME-0, BASENAME-1 and so on."`
	ObjectTemplatePath string          `json:"objectTemplatePath"       doc:"The template, from the scenario's folder."`
	TemplateFillMap    map[string]any  `json:"templateFillMap"          doc:"Variables for the template."`
	ListUnknown        *ListUnknown    `json:"listUnknownObjectOptions" doc:"Count the objects that are there already, if this run has made none."`

	// Kinds are those of the template's documents, known without rendering, so that a phase can delete.
	// The first keys the remembered count. A template that renders blank has none.
	Kinds []metav1.TypeMeta `json:"-"`

	template *objectTemplate
}

// ListUnknown selects the objects that an earlier run left.
type ListUnknown struct {
	LabelSelector *metav1.LabelSelector `json:"labelSelector" doc:"Which objects count."`
}

// Apply is the `apply` step.
type Apply struct {
	Namespace string         `json:"namespace" doc:"The namespace of objects that name none. Default: the run's first."`
	Path      string         `json:"path"      doc:"A file or a folder of manifests, from the scenario's folder."`
	Manifest  *userfile.Node `json:"manifest" doc:"An object, a list of them, or YAML text, in place of path."`
	Values    map[string]any `json:"values"    doc:"If set, even to {}, the files at path are templates, with these variables and the scenario's."`

	// Objects are in the order of the files. The runner puts Namespaces and CRDs first.
	Objects []*Object `json:"-"`
}

// Target picks objects of one kind, by Name or by LabelSelector.
type Target struct {
	// APIVersion is empty if the file gave none and the kind is not built in. Discovery then decides.
	APIVersion    string `json:"apiVersion"    doc:"Needed only where several groups have the kind."`
	Kind          string `json:"kind"          doc:"Such as Deployment."`
	Namespace     string `json:"namespace"     doc:"Default: the run's first. Ignored for a cluster-scoped kind."`
	Name          string `json:"name"          doc:"One object."`
	LabelSelector string `json:"labelSelector" doc:"Every object with these labels, in place of name."`
}

// Scale is the `scale` step.
type Scale struct {
	Target
	// Replicas is never nil in a loaded scenario.
	Replicas *int `json:"replicas" doc:"The new count."`
}

// The values of [Patch.Type].
const (
	// StrategicPatch is the default for built-in kinds.
	StrategicPatch = "strategic"
	MergePatch     = "merge"
	JSONPatch      = "json"
)

// Patch is the `patch` step.
type Patch struct {
	Target
	Type        string         `json:"type"        doc:"strategic, merge or json. Default: json for a list, strategic for a built-in kind, else merge."`
	Written     *userfile.Node `json:"patch" doc:"The fields to change, or a list of JSON patch operations."`
	Subresource string         `json:"subresource" doc:"Such as status."`

	// Body is the patch, as JSON.
	Body []byte `json:"-"`
}

// Delete is the `delete` step. It has either a Target or Objects.
type Delete struct {
	Target
	Path    string        `json:"path"    doc:"Delete what these manifests name, in place of kind."`
	Count   int           `json:"count"   doc:"Delete only this many of the objects that labelSelector matches."`
	Force   bool          `json:"force"   doc:"Give pods no grace period."`
	Wait    bool          `json:"wait"    doc:"Wait until the objects are gone."`
	Timeout time.Duration `json:"timeout" doc:"How long to wait. Default: 5m."`

	// Objects are those that Path names.
	Objects []*Object `json:"-"`
}

// Exec is the `exec` step.
type Exec struct {
	Command    Command           `json:"command"    doc:"The program and its arguments, or one line for sh -c. It runs in the scenario's folder."`
	Env        map[string]string `json:"env"        doc:"More environment variables."`
	Timeout    time.Duration     `json:"timeout"    doc:"How long it may take. Default: 10m, and no limit in the background."`
	Background bool              `json:"background" doc:"Go on at once, and end the command with the run."`
}

// Command is a program and its arguments. It is never empty in a loaded scenario.
type Command []string

// DecodeNode takes a list, or one line for the shell.
func (c *Command) DecodeNode(n *userfile.Node) error {
	if n.Kind == userfile.Scalar {
		*c = Command{"sh", "-c", n.Text}
		return nil
	}
	return new(userfile.Decoder).Decode(n, (*[]string)(c))
}
