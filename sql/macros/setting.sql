-- A setting's value as text, by its name in the settings table.
create macro setting(setting_name) as (
    select json_extract_string(settings.value, '$') from main.settings
    where settings.name = setting_name
)
