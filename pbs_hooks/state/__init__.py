"""What we know of the site: from the snapshot in the state folder, or from asking the server.

Other folders use every module. `site.Site` is what a decision about one job takes.
"""
