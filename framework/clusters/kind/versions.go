package kind

import (
	"strings"
)

// releaseImages are the node images that were published with the kind release in go.mod, the default first.
// A tag alone may lead to an image that was built for another release.
func releaseImages() []string {
	return []string{
		"kindest/node:v1.37.0@sha256:a1ed56cfb0e7b93589bdf97c8cd566405a265939e3620fc4f5de89adff580ae5",
		"kindest/node:v1.36.4@sha256:099e049362a1526b2db71494e1947aae99bd16290d7c895f2b7ea312e3cbfaed",
		"kindest/node:v1.35.8@sha256:07b2536e30b803ed61d1677a79df6115f798ce64c80f9e22f6ed45afd09323c0",
		"kindest/node:v1.34.11@sha256:44e222ee2132dab25ff87301682f89eb82c7880ea3a1bf543bfe9708fd08d67d",
	}
}

const officialPrefix = "kindest/node:v"

func versionOf(official string) string {
	version, _, _ := strings.Cut(strings.TrimPrefix(official, officialPrefix), "@")
	return version
}

// officialImage is kind's image of a Kubernetes version. For one that this release of kind has none of, it is a tag that may not exist.
func officialImage(version string) string {
	for _, image := range releaseImages() {
		if isVersion(versionOf(image), version) {
			return image
		}
	}
	if strings.Count(version, ".") == 1 {
		version += ".0"
	}
	return officialPrefix + strings.TrimPrefix(version, "v")
}

// isVersion reports whether a full version is what was asked for, such as 1.34 or v1.34.3, if anything was.
func isVersion(full, asked string) bool {
	full, _, _ = strings.Cut(strings.TrimPrefix(full, "v"), "-")
	return asked == "" || strings.HasPrefix(full+".", strings.TrimPrefix(asked, "v")+".")
}
