package operator

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
)

// defaultCertDir is where controller-runtime looks in a pod. The process step makes it look in $(CERT_DIR) instead.
const defaultCertDir = "/tmp/k8s-webhook-server/serving-certs"

// mount is a volume of the container. A process gets its files under $(FILES_DIR), at the paths that they have in the pod.
type mount struct {
	// path is a folder, or with subPath it may be a file.
	path string
	// files are by their paths in the pod.
	files map[string]mountedFile
	// isCertificate says that $(CERT_DIR) stands in for the mount.
	isCertificate bool
	// missing names a ConfigMap or a Secret that the mount needs, and the manifests lack.
	missing string
	// standIn is the reference to the user's own copy of what is missing.
	standIn string
	// isNamed says that some setting leads to the mount.
	isNamed bool
}

// mountedFile is a key of a store, or else a text from the downward API.
type mountedFile struct {
	store     *store
	key, text string
}

func (p *process) readMounts() {
	for _, mounted := range p.container.VolumeMounts {
		at := slices.IndexFunc(p.workload.pod().Volumes, func(v corev1.Volume) bool { return v.Name == mounted.Name })
		if at < 0 || strings.HasPrefix(mounted.MountPath, "/var/run/secrets/kubernetes.io/") {
			continue // the kubeconfig has the account's token
		}
		m := &mount{path: path.Join("/", mounted.MountPath), files: map[string]mountedFile{}}
		for _, projection := range projectionsOf(p.workload.pod().Volumes[at]) {
			p.project(m, projection, mounted)
		}
		p.mounts = append(p.mounts, m)
	}
	// One mount may lie inside another.
	slices.SortStableFunc(p.mounts, func(a, b *mount) int { return cmp.Compare(len(b.path), len(a.path)) })
}

// projectionsOf gives the contents of any volume in the form of a projected one. A scratch volume has none.
func projectionsOf(volume corev1.Volume) []corev1.VolumeProjection {
	switch {
	case volume.Projected != nil:
		return volume.Projected.Sources
	case volume.DownwardAPI != nil:
		return []corev1.VolumeProjection{{DownwardAPI: &corev1.DownwardAPIProjection{Items: volume.DownwardAPI.Items}}}
	case volume.ConfigMap != nil:
		v := volume.ConfigMap
		return []corev1.VolumeProjection{{
			ConfigMap: &corev1.ConfigMapProjection{LocalObjectReference: v.LocalObjectReference, Items: v.Items, Optional: v.Optional},
		}}
	case volume.Secret != nil:
		v, name := volume.Secret, corev1.LocalObjectReference{Name: volume.Secret.SecretName}
		return []corev1.VolumeProjection{{Secret: &corev1.SecretProjection{LocalObjectReference: name, Items: v.Items, Optional: v.Optional}}}
	}
	return nil
}

// project adds one source's files to a mount.
func (p *process) project(m *mount, projection corev1.VolumeProjection, mounted corev1.VolumeMount) {
	var files map[string]mountedFile
	switch configMap, secret := projection.ConfigMap, projection.Secret; {
	case configMap != nil:
		files = p.filesOf(m, "ConfigMap", configMap.Name, configMap.Items, configMap.Optional)
	case secret != nil && p.isServingCertificate(secret.Name, mounted):
		m.isCertificate = true
	case secret != nil:
		files = p.filesOf(m, "Secret", secret.Name, secret.Items, secret.Optional)
	case projection.DownwardAPI != nil:
		files = map[string]mountedFile{}
		for _, item := range projection.DownwardAPI.Items {
			text, _ := p.podField(ptr.Deref(item.FieldRef, corev1.ObjectFieldSelector{}).FieldPath)
			files[item.Path] = mountedFile{text: text}
		}
	}
	for name, file := range files {
		if rest, isInside := below(path.Join("/", mounted.SubPath), path.Join("/", name)); isInside {
			m.files[m.path+rest] = file
		}
	}
}

// filesOf returns a store's files by their paths in the volume.
func (p *process) filesOf(m *mount, kind, name string, items []corev1.KeyToPath, optional *bool) map[string]mountedFile {
	p.drafter.shipped.redactor.Keep(name)
	found := p.drafter.shipped.store(kind, p.inNamespace(name))
	if found == nil {
		if !ptr.Deref(optional, false) {
			m.missing = kind + " " + name
		}
		return nil
	}
	files := map[string]mountedFile{}
	for _, key := range found.keys() {
		if len(items) == 0 {
			files[key] = mountedFile{store: found, key: key}
		}
		for _, item := range items {
			if item.Key == key {
				files[item.Path] = mountedFile{store: found, key: key}
			}
		}
	}
	return files
}

// isServingCertificate reports whether a mounted Secret is the one with which the container serves HTTPS.
func (p *process) isServingCertificate(secret string, mounted corev1.VolumeMount) bool {
	s := p.drafter.shipped
	s.redactor.Keep(secret)
	words := strings.ToLower(secret + " " + mounted.Name + " " + mounted.MountPath)
	isCertificate := containsAny(words, "cert", "tls")
	var keys []string
	if found := s.store("Secret", p.inNamespace(secret)); found != nil {
		keys = found.keys()
	}
	servesWebhooks := len(p.Webhooks) > 0 && (isCertificate && len(keys) == 0 || slices.Contains(keys, corev1.TLSCertKey))
	return slices.Contains(s.issued, secret) || isCertificate && containsAny(words, "webhook", "serving", "metrics") ||
		servesWebhooks && !strings.Contains(words, "client")
}

// below reports whether file is dir or lies in it, and returns the rest of its path.
func below(dir, file string) (rest string, isInside bool) {
	rest, hasPrefix := strings.CutPrefix(file, strings.TrimSuffix(dir, "/"))
	return rest, hasPrefix && (rest == "" || rest[0] == '/')
}

var absolutePath = regexp.MustCompile(`(^|[=,:\s"']|file://)(/[\w.][\w./-]*)`)

// movePaths makes the paths in a value lead to the process's copies of the mounts.
func (p *process) movePaths(value string) string {
	inPod := path.Join("/", p.container.WorkingDir, value)
	isFile := func(m *mount) bool { return m.files[inPod] != mountedFile{} }
	if !path.IsAbs(value) && slices.ContainsFunc(p.mounts, isFile) {
		return p.movePath(inPod)
	}
	return absolutePath.ReplaceAllStringFunc(value, func(match string) string {
		parts := absolutePath.FindStringSubmatch(match)
		return parts[1] + p.movePath(parts[2])
	})
}

func (p *process) movePath(inPod string) string {
	if rest, isInside := below(defaultCertDir, inPod); isInside {
		return p.certificateFolder() + rest
	}
	for _, m := range p.mounts {
		if rest, isInside := below(m.path, inPod); isInside {
			return p.pathIn(m, rest)
		}
	}
	// A setting may name the folder into which single files are mounted.
	moved := inPod
	for _, m := range p.mounts {
		if len(m.files) > 0 && path.Dir(m.path) == path.Clean(inPod) {
			m.isNamed, moved = true, reference("FILES_DIR")+inPod
		}
	}
	return moved
}

// pathIn returns the process's path for one in a mount.
func (p *process) pathIn(m *mount, rest string) string {
	m.isNamed = true
	switch {
	case m.isCertificate:
		return p.certificateFolder() + certificateFile(m.path, rest)
	case m.missing != "":
		if m.standIn == "" {
			what := fmt.Sprintf("the path of a copy of %s, which the pod gets from %s, and the manifests lack", m.path, m.missing)
			_, name, _ := strings.Cut(m.missing, " ")
			m.standIn = p.askThroughVariable(name+" path", what)
		}
		return m.standIn + rest
	case len(m.files) == 0:
		p.Files[path.Join(m.path[1:], ".keep")] = ""
	}
	return reference("FILES_DIR") + m.path + rest
}

// certificateFolder is called for each setting that is pointed at the process's certificate.
func (p *process) certificateFolder() string {
	for _, m := range p.mounts {
		m.isNamed = m.isNamed || m.isCertificate
	}
	return reference("CERT_DIR")
}

// certificateFile gives a file of a certificate's mount the name that it has in $(CERT_DIR).
func certificateFile(mountPath, rest string) string {
	name := path.Base(mountPath + rest)
	switch {
	case strings.Trim(rest, "/") == "" && !slices.Contains([]string{".crt", ".key", ".pem"}, path.Ext(name)):
		return ""
	case strings.Contains(name, "key"):
		return "/tls.key"
	case strings.HasPrefix(name, "ca"):
		return "/ca.crt"
	}
	return "/tls.crt"
}

// placeFiles gives the process the mounted files. A file is copied into the scenario only if it is small and holds no secret.
func (p *process) placeFiles() {
	for _, m := range slices.Backward(p.mounts) {
		for _, inPod := range slices.Sorted(maps.Keys(m.files)) {
			file, name := m.files[inPod], inPod[1:]
			delete(p.Files, name)
			delete(p.FilesFrom, name)
			if file.store == nil {
				p.Files[name] = file.text
			} else if text, canCopy := p.copyOf(file); canCopy {
				p.Files[name] = text
			} else {
				p.FilesFrom[name] = p.sourceIn(file.store, file.key)
			}
		}
	}
}

// askAboutUnnamedMounts asks how the program can find what it finds at a fixed path in its pod.
func (p *process) askAboutUnnamedMounts() {
	findsCertificate := len(p.Webhooks) == 0 || slices.ContainsFunc(p.mounts, func(m *mount) bool {
		_, isDefault := below(defaultCertDir, m.path)
		return m.isCertificate && isDefault
	})
	for _, m := range p.mounts {
		isStored := slices.ContainsFunc(slices.Collect(maps.Values(m.files)), func(f mountedFile) bool { return f.store != nil })
		var instead string
		switch {
		case m.isNamed || m.isCertificate && findsCertificate:
			continue
		case m.isCertificate:
			instead = p.certificateFolder()
		case m.missing != "":
			instead = "a copy of " + m.missing
		case isStored:
			instead = reference("FILES_DIR") + m.path
		default:
			continue
		}
		p.askForArgument(path.Base(m.path)+" argument", "the argument that makes the program read "+instead+" in place of "+m.path)
	}
}
